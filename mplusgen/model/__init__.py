"""Q-matrix, hierarchy, item rules and the tool-neutral constrained latent class model."""
