from .gains import Gain

class DefaultGain(Gain):
    needs_inverses: bool
