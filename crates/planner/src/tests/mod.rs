mod fixtures;
mod growing;
