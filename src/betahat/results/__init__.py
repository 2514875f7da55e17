"""What the verbs return: thin, unchanging facades over the layers below."""
