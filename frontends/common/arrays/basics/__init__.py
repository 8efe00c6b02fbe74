"""Type promotion, operators, subscripts and random streams, which all meanings build on."""
