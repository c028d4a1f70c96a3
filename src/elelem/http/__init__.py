"""The one HTTP client, on libcurl. `client.HttpClient` is the way in."""
