"""Several inputs: public data sets beside other tools, and millions of simulated rows."""
