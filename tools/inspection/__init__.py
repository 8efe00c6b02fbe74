"""What `gradloom inspect` reads, works out and shows."""
