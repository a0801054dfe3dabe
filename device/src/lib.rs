//! A HarmonyOS phone: hdc, uitest and perception.
