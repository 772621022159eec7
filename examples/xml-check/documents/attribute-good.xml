<?xml version="1.0"?>
<svg>
  <rect x="0" y="0" width="40" height="20"/>
  <circle cx="10" cy="10" r="5"/>
</svg>
