"""The attention models, their nested evaluation, and the saved model."""
