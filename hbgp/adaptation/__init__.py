"""Learning the hyperparameters: by NUTS, by quadrature, or by maximising the evidence."""
