"""Visual attention models from gaze on video (Oliveira et al. 2021)."""
