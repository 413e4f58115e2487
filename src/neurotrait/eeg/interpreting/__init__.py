"""What the trained networks respond to, and which frequency bands they need."""
