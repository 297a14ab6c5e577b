"""What each person's gaze on the stimuli comes to, before any model."""
