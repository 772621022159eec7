<menu day="Monday">
  <dish price="7">Soup of the day</dish>
  <dish price="12">Fish &amp; chips</dish>
</menu>
