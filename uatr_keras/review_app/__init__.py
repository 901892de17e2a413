"""The local web application for listening to a survey's transits and correcting them."""
