"""What the formats share: files within limits, tables, MATLAB variables, and changes to points."""
