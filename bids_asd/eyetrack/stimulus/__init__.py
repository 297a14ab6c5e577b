"""What was on the screen: videos and images, their scenes, and their pixel features."""
