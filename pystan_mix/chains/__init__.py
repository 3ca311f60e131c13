"""What the models that run Markov chains share: their posterior, and running it further."""
