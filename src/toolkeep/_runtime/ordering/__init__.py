"""What runs when: the scheduler's queues, a call's position in them, and a model's turns."""
