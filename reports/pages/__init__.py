"""One module for each page, with a function ``build(out_dir)``."""
