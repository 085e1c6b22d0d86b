from .gains import Gain

class ExactGain(Gain):
    needs_inverses: bool
    is_stored: bool
