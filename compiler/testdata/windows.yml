platform: {os: windows}

steps:
- name: build
  image: mcr.microsoft.com/dotnet/sdk:8.0
  working_dir: src/app
  commands: [dotnet build]
