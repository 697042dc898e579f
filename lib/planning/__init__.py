"""Work for GPUs: plans, searches and tuning configs."""
