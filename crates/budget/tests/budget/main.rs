mod fixes;
mod sizing;
