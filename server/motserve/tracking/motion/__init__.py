"""Where each track will be: the Kalman filter, its noise, and the motion of the camera."""
