"""Tables, folders on disk, tasks and errors: what both kinds of data share."""
