"""The liver, spleen, aorta and gallbladder on any CT. Start with `survey`."""
