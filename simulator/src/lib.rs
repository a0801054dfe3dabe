//! A simulated phone and a scripted model, behind the real protocols.
