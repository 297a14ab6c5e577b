"""What every layer needs: errors, settings, progress and parallel work."""
