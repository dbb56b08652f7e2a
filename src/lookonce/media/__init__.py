"""Images, video, streams and drawing."""
