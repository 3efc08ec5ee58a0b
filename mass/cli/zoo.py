"""`mass zoo`: the presets."""

import argparse
import json

_EXAMPLE = """example:
  mass zoo
  mass train data/books --save-dir models/bert --arch mass_bert_mini"""


def add_parser(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "zoo",
        help="list the presets",
        description="List the architectures for --arch, each with its task, kind of corpus and size.",
        epilog=_EXAMPLE,
    )
    parser.add_argument("--json", action="store_true", help="print a list of objects")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from mass.items.table import OBJECTIVES
    from mass.zoo.presets import PRESETS

    rows = []
    for arch, preset in PRESETS.items():
        encoder, decoder = preset.blueprint.encoder, preset.blueprint.decoder
        layers = f"{encoder.layers}+{decoder.layers}" if decoder else str(encoder.layers)
        widths = [encoder.dim, encoder.ffn_dim, encoder.heads] if encoder.kind == "transformer" else [encoder.dim]
        size, objective = "/".join(map(str, [layers, *widths])), OBJECTIVES[preset.task]
        rows.append(
            {
                "arch": arch,
                "task": preset.task,
                "corpus": objective.corpus,
                "size": size,
                "objective": objective.summary,
            }
        )
    if args.json:
        print(json.dumps(rows, indent=2))
        return
    header = {name: name for name in rows[0]} | {"size": "layers/width/ffn/heads"}
    column_widths = {name: max(len(row[name]) for row in (header, *rows)) for name in header}
    for row in (header, *rows):
        print("  ".join(row[name].ljust(width) for name, width in column_widths.items()).rstrip())
