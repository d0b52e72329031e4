"""The papers' claims, tested over seeds."""
