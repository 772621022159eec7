<menu day="Friday">
  <dish price="7">Soup of the day</dish>
  <dish price="12">Fish & chips</dish>
</menu>
