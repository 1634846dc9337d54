"""Everything that talks to the server: searches, and the upload of the outbox."""
