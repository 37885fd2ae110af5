"""`stream-cls demo`: the real worker on made-up support tickets, or on the user's own file."""
