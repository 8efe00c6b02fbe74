"""What array functions mean, on graph values, for every frontend."""
