"""From a sonar image and an optical image to correspondences, a homography and a verdict."""
