"""Tables drawn with Matplotlib, which is imported only once there is something to draw."""
