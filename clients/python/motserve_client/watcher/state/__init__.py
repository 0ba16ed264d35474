"""What a site keeps: each camera's progress and history, and the events that wait for an output."""
