"""From a catalogue or a map to one labelled row."""
