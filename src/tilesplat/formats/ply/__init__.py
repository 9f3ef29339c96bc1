"""PLY: the layout of Inria's trainer, its dialects, and PlayCanvas's compressed form."""
