"""The network, in plain torch. Shape letters are those of `mass.batch`."""
