"""General helpers: errors, values, secrets, imports and the event loop. Nothing here imports the rest of Proctor."""
