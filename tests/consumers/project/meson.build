# A user's project, which finds the installed library in both of Meson's ways.
project('consumer', 'c')

foreach method : ['cmake', 'pkg-config']
  executable('app-' + method, '../programs/main.c', '../programs/tour.c',
             dependencies: dependency('ringpool', method: method, version: '>=0.1'))
endforeach
