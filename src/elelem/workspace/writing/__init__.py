"""Write a file so that it holds its old content or the new, whenever elelem is killed."""
