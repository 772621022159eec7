//! Values as trees that open a level at a time.
