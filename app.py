"""The entry point of a Hugging Face Space. On your own machine, `optiacoustic serve` has more options."""

from optiacoustic.ui.app import serve

if __name__ == "__main__":
    serve()
