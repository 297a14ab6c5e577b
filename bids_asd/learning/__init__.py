"""Solvers and plain-array predictors that both apps use."""
