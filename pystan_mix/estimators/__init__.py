"""The scikit-learn face of the models, and their saving and loading."""
