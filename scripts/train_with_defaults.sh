# shellcheck shell=bash
# Sourced by the recipes.

# train_with_defaults DEFAULT... -- ARGUMENT...
# Runs `mass train`. A flag among the arguments overrides the same flag among the defaults.
train_with_defaults() (
    config=$(mktemp)
    trap 'rm -f "$config"' EXIT
    while [[ $1 != -- ]]; do
        printf '%q ' "$1" && shift
    done >"$config"
    mass train --config "$config" "${@:2}"
)
