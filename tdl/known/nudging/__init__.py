"""Moving a fitted mixture's parameters, as little as can be, until it meets some facts."""
