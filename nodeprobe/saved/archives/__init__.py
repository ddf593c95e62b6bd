"""Unpacks compressed files, tar and zip archives as streams, in bounded memory."""
